from offkilter.cli.main import main

main()
