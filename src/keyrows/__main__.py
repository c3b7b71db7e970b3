from keyrows.cli import main

main()
