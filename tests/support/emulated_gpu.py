"""glassnet with two emulated GPUs, for programs and checks that take a module's name.

Importing it changes the whole process. Tests use the fixture `gpus` instead.
"""

import emulation

import glassnet

machine = emulation.Machine()
if not emulation.USES_HARDWARE:
    emulation.install(machine, {})


def __getattr__(name):
    return getattr(glassnet, name)
