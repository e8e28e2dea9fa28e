from tfrig.tasks.program import main

main()
