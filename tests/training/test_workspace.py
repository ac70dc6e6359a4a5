"""Training deletes only what it wrote."""

import json
import shutil

import pytest

import squad_workbench as sw
from squad_workbench.training.callbacks import Steps
from squad_workbench.training.jobs import make_job, run_so_far

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
OWN_FILES = ["notes.txt", "plots/loss.txt", "model/card.md", "checkpoints/checkpoint-favourite/why.txt"]


@pytest.fixture
def fit(tiny_encoder, few, tmp_path):
    def fit(**options):
        defaults = {"train": few[:4], "dev": few[:4], "encoder": tiny_encoder, "max_steps": 2}
        return sw.fit("albert", out=tmp_path / "run{v2}", **defaults | options)

    return fit


@pytest.fixture
def unfinished(fit, monkeypatch, tmp_path):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Steps, "on_train_end", interrupt)
        fit()
    return tmp_path / "run{v2}.partial"


@pytest.mark.parametrize("how", ["overwrite", "resume"])
def test_the_users_files_in_unfinished_training_end_up_in_the_run(fit, unfinished, few, tmp_path, how):
    for name in OWN_FILES:
        (unfinished / name).parent.mkdir(exist_ok=True)
        (unfinished / name).write_text(name)
    fit(train=sw.save_questions(few[:4], unfinished / "train.json"), **{how: True})
    out = tmp_path / "run{v2}"
    assert [(out / name).read_text() for name in OWN_FILES] == OWN_FILES
    assert sw.load_questions(out / "train.json").ids == few[:4].ids
    assert [path.name for path in (out / "checkpoints").iterdir()] == ["checkpoint-favourite"]


def test_an_input_inside_a_checkpoint_is_not_deleted(fit, unfinished, tiny_encoder):
    encoder = shutil.copytree(tiny_encoder, unfinished / "checkpoints" / "checkpoint-2", dirs_exist_ok=True)
    with pytest.raises(sw.WorkbenchError, match="is an input"):
        fit(encoder=encoder, overwrite=True)
    assert (encoder / "model.safetensors").is_file()


@pytest.mark.parametrize("part", ["", "model"])
def test_a_run_is_not_fine_tuned_over_itself(fit, tmp_path, part):
    first = fit()
    with pytest.raises(sw.WorkbenchError, match="is an input"):
        fit(encoder=tmp_path / "run{v2}" / part, overwrite=True)
    assert sw.load_predictions(tmp_path / "run{v2}") == first


def test_training_begun_before_a_setting_existed_resumes(fit, unfinished):
    identity = json.loads((unfinished / "job.json").read_text())
    del identity["warmup"]
    (unfinished / "job.json").write_text(json.dumps(identity))
    with pytest.raises(sw.WorkbenchError, match="different warmup"):
        fit(resume=True, warmup=0.5)
    assert fit(resume=True).record.history[-1]["step"] == 2


def test_new_weights_in_an_encoders_folder_are_another_experiment(tiny_encoder, tiny_reader, few, tmp_path):
    encoder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    stored = make_job("albert", few, few, {"encoder": encoder}).identity
    assert make_job("albert", few, few, {"encoder": encoder}).differences(stored) == []
    shutil.copy(f"{tiny_reader}/model.safetensors", encoder)
    changed = make_job("albert", few, few, {"encoder": encoder})
    assert changed.differences(stored) == ["weights on disk"]
    del stored["weights on disk"]  # As in format 1.
    assert changed.differences(stored) == []


def test_fit_keeps_what_only_looks_like_its_own(fit, unfinished, tmp_path):
    (unfinished / "report.ipynb").write_text("mine")
    (unfinished / "checkpoints" / "checkpoint-2" / "why.txt").write_text("mine")
    fit(resume=True)
    out, names = tmp_path / "run{v2}", ["report.ipynb", "checkpoints/checkpoint-2/why.txt"]
    for name in ("checkpoints/checkpoint-7/model.safetensors", "progress.txt"):
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("mine")
        names.append(name)
    fit(overwrite=True)
    assert [(out / name).read_text() for name in names] == ["mine"] * 4
    assert [path.name for path in (out / "checkpoints" / "checkpoint-2").iterdir()] == ["why.txt"]


def test_a_deleted_checkpoint_takes_no_room_in_a_bin_and_a_users_link_to_it_stays_whole(fit, unfinished, tmp_path):
    checkpoint = unfinished / "checkpoints" / "checkpoint-2"
    (tmp_path / "kept").hardlink_to(checkpoint / "model.safetensors")
    with (checkpoint / "optimizer.pt").open(
        "rb"
    ) as in_the_bin:  # An open file outlives its name, as one in a bin does.
        fit(overwrite=True)
        assert in_the_bin.read() == b"" and (tmp_path / "kept").stat().st_size


def test_unfinished_training_can_be_followed(fit, unfinished, tmp_path):
    record = run_so_far(unfinished)
    assert (record.name, record.training["max_steps"], record.history[-1]["step"]) == ("run{v2}", 2, 2)
    fit(resume=True)
    assert run_so_far(unfinished) is None and not (tmp_path / "run{v2}" / "progress.json").exists()
