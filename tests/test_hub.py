"""-hf against a mock hub: what is downloaded, how it is stored, and what happens when things go wrong."""

import json
import os
import pty
import shutil
import subprocess
import sys
import time

import filelock
import gguf
import huggingface_hub
import numpy as np
import pytest
from conftest import FIXTURES
from mock_hub import REPOSITORY, Answer, blob_name

LLAMA = FIXTURES / "models" / "llama"
MODEL = (LLAMA / "model.gguf").read_bytes()
CHECKPOINT = {path.name: path.read_bytes() for path in (LLAMA / "hf").iterdir()}
NAME = "tiny-Q8_0.gguf"
BLOB = blob_name(NAME, MODEL)
OTHER = MODEL.replace(b"<|im_start|>", b"<|im_begin|>")  # as sound, with another checksum


def arguments(quant="", *flags):
    return ["logits", "-hf", REPOSITORY + quant, "--ids", "1,2", "-o", os.devnull, "-t", 1, "-v", *flags]


def used_path(run):
    return next(line.removeprefix("model: ") for line in run.stderr.splitlines() if line.startswith("model: "))


def folder(khipu):
    return khipu.hub_cache / "models--maker--tiny"


def on_route(route, answer):
    return lambda request, _: answer if request.route == route else None


def ranges(hub):
    return [request.headers.get("Range") for request in hub.requests if request.route == "storage"]


@pytest.fixture(autouse=True)
def one_model(hub):
    hub.files = {"README.md": b"A model", NAME: MODEL}


def test_downloads_only_the_chosen_file_once(khipu, hub):
    hub.files |= {f"a{index}.txt": b"fills a page" for index in range(7)} | {"z #1/é?-Q4_K_M.gguf": OTHER}
    for _ in range(2):
        path = used_path(khipu(*arguments()))
        assert path == str(folder(khipu) / "snapshots" / hub.commit / "z #1/é?-Q4_K_M.gguf")
    assert hub.downloaded() == ["z #1/é?-Q4_K_M.gguf"]
    assert os.readlink(path) == f"../../../blobs/{blob_name(NAME, OTHER)}"
    assert used_path(khipu(*arguments(":q8_0"))).endswith(NAME)


def test_all_shards_are_fetched(khipu, hub, tmp_path):
    reader = gguf.GGUFReader(LLAMA / "model.gguf")
    writer = gguf.GGUFWriter(tmp_path / "split.gguf", "llama", split_max_tensors=8)
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    hub.files = {f"BF16/{path.name}": path.read_bytes() for path in tmp_path.glob("split-*")}
    assert used_path(khipu(*arguments())).endswith("split-00001-of-00003.gguf")
    assert sorted(hub.downloaded()) == sorted(hub.files)


@pytest.mark.parametrize("sharded", [False, True])
def test_a_checkpoint_is_imported_from_the_files_it_needs(khipu, hub, tmp_path, sharded):
    needed = CHECKPOINT | {"additional_chat_templates/tool_use.jinja": b"{{ tools }}"}
    if sharded:
        weights = needed["part-1.safetensors"] = needed.pop("model.safetensors")
        header = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
        index = {"weight_map": {name: "part-1.safetensors" for name in header if name != "__metadata__"}}
        needed["model.safetensors.index.json"] = json.dumps(index).encode()
    useless = ["pytorch_model.bin", "consolidated.safetensors", "onnx/config.json", "mmproj-F16.gguf"]
    hub.files = needed | dict.fromkeys(useless, b"useless")
    expected = np.load(LLAMA / "expected.npz")
    ids = ",".join(map(str, expected["ids"]))
    flags = ["--ids", ids, "-o", tmp_path / "out.npy", "-ctk", "f32", "-ctv", "f32"]
    khipu(*arguments(":F32", *flags))
    assert np.abs(np.load(tmp_path / "out.npy") - expected["output"]).max() < 5e-3
    assert sorted(hub.downloaded()) == sorted(needed)
    default = gguf.GGUFReader(used_path(khipu(*arguments("", "--offline"))))
    assert default.fields["general.file_type"].contents() == gguf.LlamaFileType.MOSTLY_Q8_0


def test_an_impossible_import_is_refused_before_the_weights(khipu, hub):
    hub.files = CHECKPOINT
    assert "Q4_K_M" in khipu.error(*arguments(":Q9_X"))
    hub.files = CHECKPOINT | {"config.json": b'{"model_type": "vicugna9"}'}
    assert "vicugna9" in khipu.error(*arguments())
    assert "model.safetensors" not in hub.downloaded()


def test_python_client_reads_our_cache(khipu, hub):
    path = used_path(khipu(*arguments()))
    assert huggingface_hub.hf_hub_download(REPOSITORY, NAME, cache_dir=khipu.hub_cache, local_files_only=True) == path
    scan = huggingface_hub.scan_cache_dir(khipu.hub_cache)
    assert not scan.warnings and scan.size_on_disk == len(MODEL)


@pytest.mark.parametrize("flags", [[], ["--offline"]])
def test_we_read_the_python_clients_cache(khipu, hub, flags):
    script = f"import huggingface_hub as hf; print(hf.hf_hub_download({REPOSITORY!r}, {NAME!r}))"
    path = subprocess.check_output([sys.executable, "-c", script], env=khipu.variables(), text=True).strip()
    hub.requests.clear()
    assert used_path(khipu(*arguments("", *flags))) == path
    assert hub.downloaded() == []


def test_waits_for_the_python_clients_lock(khipu, hub):
    with filelock.FileLock(khipu.hub_cache / ".locks" / folder(khipu).name / f"{BLOB}.lock"):
        process = subprocess.Popen(khipu.command(*arguments()), env=khipu.variables(), stderr=subprocess.PIPE)
        assert any(b"waiting for another process" in line for line in process.stderr)
        (folder(khipu) / "blobs").mkdir(parents=True)
        (folder(khipu) / "blobs" / BLOB).write_bytes(MODEL)
    process.communicate(timeout=60)
    assert process.returncode == 0 and hub.downloaded() == []


@pytest.mark.parametrize("variable", ["LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"])
def test_a_variable_moves_the_cache(khipu, tmp_path, variable):
    assert used_path(khipu(*arguments(), env={variable: tmp_path})).startswith(f"{tmp_path}/models--maker--tiny/")


def test_a_broken_transfer_goes_on_where_it_stopped(khipu, hub):
    def cut(request, answer):
        answer.cut = 100_000 if request.route == "storage" else None

    hub.fault = cut
    khipu(*arguments())
    assert ranges(hub) == [None, "bytes=100000-", "bytes=200000-"]


def test_a_silent_transfer_is_given_up_and_tried_again(khipu, hub):
    def stall_once(request, _):
        if request.route == "storage" and len(ranges(hub)) == 1:
            hub.closing.wait()

    hub.fault = stall_once
    khipu(*arguments(), env={"HF_HUB_DOWNLOAD_TIMEOUT": 1}, timeout=20)
    assert ranges(hub) == [None, None]


@pytest.mark.parametrize(
    "left, honours_range, expected",
    [
        (MODEL[:1000], True, ["bytes=1000-"]),
        (MODEL[:1000], False, ["bytes=1000-"]),
        (bytes(1000), True, ["bytes=1000-", None]),
        (MODEL, True, []),
        (MODEL + b"more", True, [None]),
    ],
    ids=["part", "server cannot resume", "damaged part", "whole", "too long"],
)
def test_an_earlier_run_is_resumed(khipu, hub, left, honours_range, expected):
    blobs = folder(khipu) / "blobs"
    blobs.mkdir(parents=True)
    (blobs / f"{BLOB}.incomplete").write_bytes(left)
    if not honours_range:
        hub.fault = on_route("storage", Answer(body=MODEL))
    khipu(*arguments())
    assert ranges(hub) == expected
    assert {path.name: path.read_bytes() for path in blobs.iterdir()} == {BLOB: MODEL}


@pytest.mark.parametrize("route", ["revision", "tree", "resolve", "storage"])
def test_a_passing_failure_is_retried(khipu, hub, route):
    failures = [Answer(503, b"<html>busy</html>")]
    hub.fault = lambda request, _: failures.pop() if request.route == route and failures else None
    khipu(*arguments())
    assert not failures


@pytest.mark.parametrize(
    "files, route, body, cause",
    [
        ({NAME: MODEL}, "storage", OTHER, "checksum"),
        ({NAME: MODEL}, "storage", MODEL + b"more", "longer"),
        (CHECKPOINT, "resolve", bytes(len(CHECKPOINT["config.json"])), "checksum"),
    ],
    ids=["sha256", "length", "git sha1"],
)
def test_wrong_bytes_are_not_kept(khipu, hub, files, route, body, cause):
    hub.files, hub.fault = files, on_route(route, Answer(body=body))
    assert cause in khipu.error(*arguments())
    assert [path for path in folder(khipu).rglob("*") if not path.is_dir()] == []


def test_a_cached_file_that_was_cut_is_fetched_again(khipu, hub):
    khipu(*arguments())
    os.truncate(folder(khipu) / "blobs" / BLOB, 1000)
    assert "wrong size" in khipu.error(*arguments("", "--offline"))
    khipu(*arguments())
    assert hub.downloaded() == [NAME, NAME]


def test_a_new_commit_fetches_only_what_changed(khipu, hub):
    hub.files["tiny-Q6_K.gguf"] = OTHER
    old = used_path(khipu(*arguments(":Q6_K")))
    khipu(*arguments())
    hub.files["README.md"] = b"A better model"
    hub.files["tiny-Q4_0.gguf"] = MODEL
    assert hub.commit in used_path(khipu(*arguments(":Q4_0")))
    assert (folder(khipu) / "refs" / "main").read_text() == hub.commit
    assert hub.downloaded() == ["tiny-Q6_K.gguf", NAME]
    assert used_path(khipu(*arguments(":Q6_K", "--offline"))) == old


@pytest.mark.parametrize("source", ["flag", "variable", "file"])
def test_the_token_goes_to_the_hub_and_nowhere_else(khipu, hub, source):
    khipu.hub_cache.parent.mkdir()
    (khipu.hub_cache.parent / "token").write_bytes(b"\xef\xbb\xbfhf_file\r\n")
    flags = ["--hf-token", "hf_flag"] if source == "flag" else []
    run = khipu(*arguments("", *flags), env={"HF_TOKEN": None if source == "file" else "hf_variable"})
    sent = {(request.route, request.headers.get("Authorization")) for request in hub.requests}
    assert sent == {(route, f"Bearer hf_{source}") for route in ["revision", "tree", "resolve"]} | {("storage", None)}
    assert f"hf_{source}" not in run.stderr


def test_a_token_cannot_add_a_header(khipu, hub):
    assert "token" in khipu.error(*arguments(), env={"HF_TOKEN": "hf_a\r\nX-Extra: b"})
    assert hub.requests == []


def test_model_endpoint_beats_hf_endpoint(khipu, hub):
    khipu(*arguments(), env={"MODEL_ENDPOINT": hub.url + "/", "HF_ENDPOINT": "not a URL"})
    assert hub.downloaded() == [NAME]


@pytest.mark.parametrize("flags, env", [(["--offline"], {}), ([], {"HF_HUB_OFFLINE": "True"})])
def test_offline_sends_nothing(khipu, hub, flags, env):
    assert str(khipu.hub_cache) in khipu.error(*arguments("", *flags), env=env)
    khipu(*arguments())
    hub.requests.clear()
    khipu(*arguments("", *flags), env=env)
    assert NAME in khipu.error(*arguments(":Q6_K", *flags), env=env)
    assert hub.requests == []


@pytest.mark.parametrize("answer", [Answer(500), Answer(401), Answer(body=b"<html>Sign in to the Wi-Fi</html>")])
def test_a_failed_listing_falls_back_to_the_cache(khipu, hub, answer):
    path = used_path(khipu(*arguments()))
    hub.fault = on_route("revision", answer)
    assert used_path(khipu(*arguments())) == path


def test_a_cached_model_does_not_wait_for_a_silent_hub(khipu, hub):
    path = used_path(khipu(*arguments()))
    hub.fault = lambda *_: hub.closing.wait() and None
    run = khipu(*arguments(), timeout=20)  # an ordinary request waits 30 s for its first byte
    assert used_path(run) == path and "warning" not in run.stderr


def test_a_slow_hub_is_waited_for_when_it_has_a_better_file(khipu, hub):
    hub.files["tiny-Q2_K.gguf"] = OTHER
    khipu(*arguments(":Q2_K"))
    hub.fault = lambda request, _: time.sleep(0.6) if request.route == "revision" else None
    assert used_path(khipu(*arguments())).endswith(NAME)


@pytest.mark.parametrize(
    "route, answer, token, cause",
    [
        ("resolve", Answer(401, headers={"X-Error-Code": "GatedRepo"}), None, "gated: accept its terms"),
        ("resolve", Answer(403, headers={"X-Error-Code": "GatedRepo"}), "hf_a", "the account that your token"),
        ("revision", Answer(401), None, "or is private: check the name, or set HF_TOKEN"),
        ("revision", Answer(401), "hf_a", "refused the token"),
        ("revision", Answer(404, headers={"X-Error-Code": "RepoNotFound"}), "hf_a", "does not exist"),
        ("revision", Answer(429, headers={"Retry-After": "3600"}), None, "too many requests"),
        ("storage", Answer(403, headers={"X-Error-Message": "Expired \x1b[2J"}), None, "Expired ?[2J"),
        ("tree", Answer(body=b'{"error": "no"}'), None, "not laid out as expected"),
        ("resolve", Answer(302, headers={"Location": f"file://{LLAMA}/model.gguf"}), None, 'rotocol "file"'),
    ],
)
def test_refusals_are_told_apart(khipu, hub, route, answer, token, cause):
    hub.fault = on_route(route, answer)
    assert cause in khipu.error(*arguments(), env={"HF_TOKEN": token})


def test_a_missing_quant_lists_what_exists(khipu):
    message = khipu.error(*arguments(":Q5_K_M"))
    assert "no Q5_K_M" in message and NAME in message


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"path": "../../../../escaped.gguf"}, "neither a GGUF"),
        ({"path": "{home}/escaped.gguf"}, "neither a GGUF"),
        ({"lfs": {"oid": "../../../escaped.gguf", "size": len(MODEL)}}, "no proper checksum"),
        ({"lfs": {"oid": "*" * 64, "size": len(MODEL)}}, "gated"),
        ({"lfs": {"oid": BLOB, "size": -1}}, "no proper size"),
        ({"lfs": {"oid": BLOB, "size": 1 << 60}}, "make room"),
    ],
)
def test_a_listing_is_not_believed(khipu, hub, changes, cause):
    home = khipu.cache.parent
    tree = json.dumps([hub.tree()[-1] | changes]).replace("{home}", str(home))
    hub.fault = on_route("tree", Answer(body=tree.encode()))
    assert cause in khipu.error(*arguments())
    assert hub.downloaded() == [] and list(home.rglob("escaped*")) == []


def test_a_commit_or_an_index_cannot_leave_the_cache(khipu, hub):
    index = json.dumps({"weight_map": {"a": "../../escaped.safetensors"}}).encode()
    hub.files = CHECKPOINT | {"model.safetensors.index.json": index}
    del hub.files["model.safetensors"]
    assert "outside its folder" in khipu.error(*arguments())
    hub.fault = on_route("revision", Answer(body=b'{"sha": "../../escaped"}'))
    assert "commit" in khipu.error(*arguments())


@pytest.mark.parametrize("name", ["tiny", "../tiny", "maker/tiny/..", "maker/a?b", "maker--a/b", "hf.co/maker/tiny"])
def test_a_bad_name_is_refused(khipu, hub, name):
    assert "expected USER/REPO" in khipu.error(*arguments("", "-hf", name))
    assert hub.requests == []


def test_progress_is_a_bar_only_on_a_terminal(khipu, hub):
    hub.fault = lambda request, _: time.sleep(0.2) if request.route == "storage" else None
    quiet = khipu(*arguments(), text=False).stderr
    assert f"downloading {NAME} (".encode() in quiet and b"\r" not in quiet and b"\x1b" not in quiet
    shutil.rmtree(folder(khipu))
    ours, theirs = pty.openpty()
    khipu(*arguments(), stderr=theirs, env={"TERM": "xterm"})
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"\r\x1b[K[" in shown and b"% " in shown
