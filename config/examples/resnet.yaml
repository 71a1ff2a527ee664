# Does the layer help a network that is deeper than AlexNet?
extends: laptop
datasets: {imagenet: null}
sweep: {models: []}

models:
  ResNet: {network: resnet18, norms: [batch]}                     # torchvision's, at the study's width
  DivisiveResNet: {network: resnet18, norms: [batch, divisive]}   # the layer is in the stem and in each residual branch
only_models: [ResNet, DivisiveResNet]

compare: [[DivisiveResNet, ResNet]]
