import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder, with a stand-in for a real MXNet on its path."""
    real = tmp_path / "site" / "mxnet"
    real.mkdir(parents=True)
    (real / "__init__.py").write_text("__version__ = 'real'")

    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(real.parent), *sys.path])}
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )

    return run


@pytest.fixture
def script(python, tmp_path):
    def run(source, *arguments):
        (tmp_path / "train.py").write_text(textwrap.dedent(source), "utf-8-sig")
        return python("-m", "glassnet.tools.cli", "script", "train.py", *arguments)

    return run


def test_every_spelling_gives_the_same_modules(script):
    done = script("""
        import mxnet.module.module
        from mxnet.symbol.contrib import foreach
        from mxnet import nd
        import glassnet, mxnet, sys
        assert mxnet is glassnet and nd is glassnet.nd and foreach is glassnet.sym.contrib.foreach
        for name in [name for name in sys.modules if name.startswith("mxnet.")]:
            ours = name.replace("mxnet", "glassnet", 1)
            assert sys.modules[name] is sys.modules[ours], name
            assert sys.modules[name].__spec__.name == ours
        print(mxnet.__version__)
    """)
    assert done.stdout == "1.9.1\n", done.stderr


def test_a_submodule_does_not_replace_the_function_of_its_name(script):
    done = script("""
        from mxnet.gluon.model_zoo.vision.alexnet import AlexNet
        from mxnet.gluon.model_zoo import vision
        assert isinstance(vision.alexnet(), AlexNet)
    """)
    assert done.returncode == 0, done.stderr


def test_the_program_runs_as_under_python(script, tmp_path):
    (tmp_path / "beside.py").write_text("")
    source = "import beside, sys; print(__name__, sys.argv); sys.exit(7)"
    done = script(source, "--", "-h", "--version", "a b")
    assert done.stdout == "__main__ ['train.py', '--', '-h', '--version', 'a b']\n", done.stderr
    assert done.returncode == 7


def test_a_module_runs_as_under_python(python, tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool" / "__init__.py").write_text("import mxnet\nNAME = mxnet.__name__")
    source = "import sys; from . import NAME; print(__name__, NAME, sys.argv[1:])"
    (tmp_path / "tool" / "__main__.py").write_text(source)
    done = python("-m", "glassnet.tools.cli", "script", "-m", "tool", "-m", "x", "--", "-h")
    assert done.stdout == "__main__ glassnet ['-m', 'x', '--', '-h']\n", done.stderr
    for absent in "tool.absent", "absent.tool":
        done = python("-m", "glassnet.tools.cli", "script", "-m", absent)
        assert done.returncode == 1 and f"cannot run {absent}" in done.stderr


def test_sockeye_finds_the_modules_that_mxnet_would_have_loaded(script):
    done = script("""
        import multiprocessing, sys
        assert "mxnet" not in sys.modules
        import mxnet
        multiprocessing.pool.Pool
    """)
    assert done.returncode == 0, done.stderr


def test_an_error_shows_the_programs_own_traceback(script):
    done = script("import mxnet as mx\nmx.Context('abacus')")
    assert done.returncode == 1
    assert 'train.py", line 2' in done.stderr.splitlines()[1] and "abacus" in done.stderr


def test_a_missing_program_is_named(python):
    done = python("-m", "glassnet.tools.cli", "script", "absent.py")
    assert done.returncode == 1 and "cannot read absent.py" in done.stderr
    assert python("-m", "glassnet.tools.cli", "script").returncode == 2


def test_child_processes_inherit_the_alias(script):
    done = script("""
        import multiprocessing, subprocess, sys
        import mxnet

        def package():
            return mxnet.__name__

        if __name__ == "__main__":
            for method in multiprocessing.get_all_start_methods():
                with multiprocessing.get_context(method).Pool(1) as pool:
                    assert pool.apply(package) == "glassnet", method
            code = "import mxnet.name, mxnet as mx; print(mx.name.__name__, mx.__version__)"
            subprocess.run([sys.executable, "-c", code], check=True)
    """)
    assert (done.stdout, done.returncode) == ("glassnet.name 1.9.1\n", 0), done.stderr


def test_a_real_mxnet_is_shadowed_only_on_request(python):
    show = "import mxnet; print(mxnet.__version__)"
    assert python("-c", f"import glassnet.base; {show}").stdout == "real\n"
    twice = "import glassnet; glassnet.alias_mxnet(); glassnet.alias_mxnet()"
    assert python("-c", f"{twice}; {show}").stdout == "1.9.1\n"
    assert "before the first import of mxnet" in python("-c", f"{show}; {twice}").stderr


def test_a_missing_submodule_says_whether_mxnet_has_it(script):
    assert "mxnet.rtc is not supported yet" in script("import mxnet.rtc").stderr
    assert "No module named 'mxnet.nonsense'" in script("import mxnet.nonsense").stderr
