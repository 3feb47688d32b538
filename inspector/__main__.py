import gc
from typing import NoReturn


def main() -> NoReturn:
    gc.disable()  # what the imports make is never freed, so spare the GC from scanning it
    from inspector.commands.main import refinspect
    from refserver.cli.plumbing import run_command

    run_command(refinspect)


if __name__ == "__main__":
    main()
