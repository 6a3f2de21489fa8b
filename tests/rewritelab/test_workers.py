import os
import signal
import tempfile
import time

from rewritelab.workers import Lost, run_isolated


def misbehave(job):
    match job:
        case "raise":
            raise ValueError("bad")
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hang":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(600)
    return job * 100_000


def test_a_job_that_fails_loses_only_itself():
    jobs = ["hang", "a", "raise", "die", "b"]
    assert dict(run_isolated(misbehave, jobs, processes=2, seconds=3)) == {
        0: Lost("it did not finish within 3 s"),
        1: "a" * 100_000,
        2: Lost("it raised ValueError('bad')"),
        3: Lost("its process died of signal 9"),
        4: "b" * 100_000,
    }


def test_a_job_that_is_stopped_cleans_up(tmp_path):
    def hang(path):
        try:
            time.sleep(600)
        finally:
            path.touch()

    list(run_isolated(hang, [tmp_path / "cleaned"], processes=1, seconds=1))
    assert (tmp_path / "cleaned").exists()


def test_a_job_that_crashes_leaves_no_files(tmp_path, monkeypatch):
    def crash(_):
        tempfile.mkdtemp()
        os._exit(9)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    answers = dict(run_isolated(crash, [None], processes=1, seconds=60))
    assert (answers, [*tmp_path.iterdir()]) == ({0: Lost("its process exited with status 9")}, [])
