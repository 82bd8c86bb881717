from nsopt.cli import main

main()
