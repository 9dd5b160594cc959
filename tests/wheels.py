"""Wheels of one module, written by hand."""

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
            wheel.writestr(inner, text)
    return path


def install(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
