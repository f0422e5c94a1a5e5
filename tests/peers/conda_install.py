"""Usage: conda_install.py PREFIX PACKAGE. Installs from conda-forge; needs py-rattler."""

import asyncio
import sys
import tempfile

import rattler


async def install(prefix: str, package: str) -> None:
    with tempfile.TemporaryDirectory() as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(cache_dir=f"{downloads}/index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, f"{downloads}/packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
