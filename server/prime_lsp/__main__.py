"""The entry point of the `prime-lsp` command."""

import sys

from prime_lsp.settings.installation import ignore_python_path


def main() -> int:
    ignore_python_path()
    from prime_lsp.frontends.cli import main as command

    return command.main()


if __name__ == "__main__":
    sys.exit(main())
