from refserver.cli.command import main

main()
