from divnorm.cli import main

main()
