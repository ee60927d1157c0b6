from collcheck.cli import main

main()
