"""Wheels of one module, written by hand, and folders that serve as indexes."""

import contextlib
import functools
import http.server
import threading
import zipfile


def build_wheel(folder, name, version, source, needs=(), module=None, more=None):
    folder.mkdir(parents=True, exist_ok=True)
    info, required = f"{name}-{version}.dist-info", "".join(f"Requires-Dist: {one}\n" for one in needs)
    files = {
        f"{module or name}.py": source,
        **(more or {}),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{required}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for inner, text in files.items():
            wheel.writestr(zipfile.ZipInfo(inner), text)  # without a time, so that its hash is steady
    return path


def install(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)


def publish(index, name, version, source="", **options):
    wheel = build_wheel(index / name, name, version, source, **options)
    links = (f'<a href="{one.name}">{one.name}</a>' for one in sorted(wheel.parent.glob("*.whl")))
    (wheel.parent / "index.html").write_text("".join(links))
    return wheel


def publish_two_indexes(folder):
    """`codec` is ours, and the public index has a stranger's package of that name."""
    for index in ("private", "public"):
        for version in "12":
            publish(folder / index, "codec", version, f"ORIGIN = '{index} {version}'")


@contextlib.contextmanager
def served(folder, authorization=None):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers.get("Authorization") == authorization:
                return super().send_head()
            return self.send_error(401)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
