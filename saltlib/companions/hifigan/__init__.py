"""HiFi-GAN: transformers' generator, trained against Vocos's multi-period discriminator."""
