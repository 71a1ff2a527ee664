# This machine's settings. They apply to every study, and change no result. config/settings.md describes each.

# The study to use when a command names none.
study: paper

# Your copies of the data sets. CIFAR-100 and Imagenette are downloaded if you have no copy. ImageNet cannot be downloaded.
# sources: {imagenet: /data/imagenet}

# data_dir gets divnorm's own packed copy of the images. results_dir gets the trained networks and the figures.
# data_dir: /scratch/me/packed
# results_dir: /scratch/me/results

# For `--profile slurm`.
# threads: {imagenet: 8}
# slurm:
#   account: lab
#   gpu_partition: gpu
#   cpu_partition: cpu
#   max_minutes: 1440
