from stallguard.cli import main

main()
