from fitby.cli import main

main()
