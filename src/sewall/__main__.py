from sewall.cli import main

main()
