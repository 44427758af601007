from gpu_dr.cli.main import main

main()
