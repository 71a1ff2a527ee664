extends: laptop
name: three-epochs
seeds: 1
training: {epochs: 3}
