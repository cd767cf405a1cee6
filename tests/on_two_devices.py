"""`python -m tests.on_two_devices MODULE ARGUMENT...` runs a module on two logical CPUs.

TensorFlow takes such a setting only before its first operation, so it needs a process of its own.
"""

import runpy
import sys

import tensorflow as tf

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
runpy.run_module(sys.argv.pop(1), run_name="__main__")
