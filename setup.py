"""The flagfiles stand at the top of the checkout and inside the installed package, which setup.cfg cannot express."""

from setuptools import find_namespace_packages, setup

code = find_namespace_packages(include=["reid_keras*", "tfds_builders*"])
configs = ["reid_keras.configs", *(f"reid_keras.configs.{name}" for name in find_namespace_packages("configs"))]
setup(packages=code + configs, package_dir={"reid_keras.configs": "configs"})
