from netwright.cli import main

main()
