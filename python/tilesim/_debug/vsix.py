"""`tilesim debug --vsix FILE`: packs the folder `vscode` as an extension that VS Code installs."""

import json
import sys
import zipfile
from pathlib import Path

from tilesim import _core
from tilesim._errors import refusal

_MANIFEST = """<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata>
    <Identity Language="en-US" Id="{name}" Version="{version}" Publisher="{publisher}"/>
    <DisplayName>{displayName}</DisplayName>
  </Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Assets><Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json"/></Assets>
</PackageManifest>
"""


def write(path: str) -> None:
    if not path.endswith(".vsix"):
        raise refusal("usage", f"--vsix wants a file whose name ends in .vsix, not `{path}`")
    folder = Path(__file__).with_name("vscode")
    package = json.loads((folder / "package.json").read_text()) | {"version": _core.VERSION}
    package["contributes"]["configuration"]["properties"]["tilesim.python"]["default"] = sys.executable
    try:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("extension.vsixmanifest", _MANIFEST.format(**package))
            archive.writestr("extension/package.json", json.dumps(package, indent=2))
            archive.writestr("extension/extension.js", (folder / "extension.js").read_bytes())
    except OSError as error:
        raise refusal("file", f"cannot write {path}: {error.strerror}") from None
    print(f"To install it: code --install-extension {path}")
