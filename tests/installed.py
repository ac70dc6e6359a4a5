"""The package as a stranger gets it: in a new environment outside the checkout. `make try-install` runs this."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import lab_url

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def options(home):
    jupyter = {f"JUPYTER_{name}_DIR": str(home / "jupyter") for name in ("CONFIG", "DATA", "RUNTIME")}
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    path = os.pathsep.join([str(home / "venv" / "bin"), os.defpath])
    return {"cwd": home, "text": True, "env": inherited | jupyter | {"PATH": path}}


@pytest.fixture(scope="module")
def run(home, options):
    def run(*command, status=0):
        done = subprocess.run(list(map(str, command)), capture_output=True, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr * bool(status)

    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)  # The sdist, and the wheel from that.
    run(sys.executable, "-m", "venv", "venv")
    wheels = home.glob("dist/*.whl")  # Python compiles the few modules that it imports, so pip need not compile all.
    run("pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", *wheels)
    assert run("python", "-c", "import squad_workbench as sw; print(sw.__file__)").startswith(str(home))
    return run


def test_the_wheel_has_what_type_checkers_need_and_no_benchmarks(run, home):
    [wheel] = home.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"squad_workbench/py.typed", "squad_workbench/__init__.pyi"} <= set(archive.namelist())
        assert not [name for name in archive.namelist() if "benchmarks" in name]


def test_demo(run, home):
    assert json.loads(run("squad-workbench", "demo", "--json"))["runs"]["tinyroberta"]["f1"] > 60
    assert (home / "runs" / "demo" / "report.html").stat().st_size > 1_000_000


@pytest.mark.parametrize("guide", sorted((ROOT / "nbs" / "guides").glob("*.ipynb")), ids=lambda path: path.stem)
def test_the_tutorials_run(run, home, guide):
    run("papermill", guide, home / guide.name)
    assert json.loads((home / guide.name).read_text())["metadata"]["papermill"]["exception"] is None


def test_train(run, home):
    small = "-p max_steps 2 -p hidden_size 8 -p batch_size 4 -p dev_questions 8"
    run(*f"squad-workbench train bidaf --train sample --dev sample --out trained {small}".split())
    assert (home / "trained" / "report.ipynb").exists()


def test_reproduce(run, home):
    parts = "zip(sw.sample().split(0.3), ['train.json', 'dev.json'])"
    run("python", "-c", f"import squad_workbench as sw\nfor part, name in {parts}: sw.save_questions(part, name)")
    command = "squad-workbench reproduce --train train.json --dev dev.json --out papers --scale trial --only bidaf"
    run(*command.split())
    assert (home / "papers" / "report.html").exists()


def test_lab_opens_the_tour_with_this_python_as_its_kernel(run, home, options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["squad-workbench", "lab", "--no-browser", "--port", str(port)]
    streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, **streams, **options) as server:
        try:
            token = lab_url(server, port).split("token=")[1]

            def get(path):
                return json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/api/{path}?token={token}"))

            assert get("contents/runs/tour.ipynb")["content"]["cells"]
            assert get("kernelspecs")["kernelspecs"]["python3"]["spec"]["argv"][0] == "python"  # Jupyter's own.
            server.terminate()
            assert server.wait(60) == 143
            with pytest.raises(OSError):
                get("kernelspecs")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("predict deepset/tinyroberta-squad2 sample --precision int8 --out x", "[int8]"),
        ("serve deepset/tinyroberta-squad2 --port 0", "[serve]"),
        ("rerank sample runs/demo/tinyroberta --tagger spacy --out x", "[spacy]"),
    ],
)
def test_a_missing_extra_is_named(run, line, extra):
    assert extra in run("squad-workbench", *line.split(), status=1)


def test_a_git_url_gives_the_same_wheel(run, home):
    run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "from-git", f"git+{ROOT.as_uri()}")
    ours, from_git = (zipfile.ZipFile(next(home.glob(f"{folder}/*.whl"))) for folder in ("dist", "from-git"))
    with ours, from_git:
        assert sorted(ours.namelist()) == sorted(from_git.namelist())
        linked = [name for name in from_git.namelist() if name.endswith(".ipynb")]  # In the checkout these are links.
        assert linked and all(json.loads(from_git.read(name))["cells"] for name in linked)
