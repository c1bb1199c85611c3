from rtsep.cli.main import main

main()
