from ringcheck.cli import main

main()
