from inspector.commands.main import main

main()
