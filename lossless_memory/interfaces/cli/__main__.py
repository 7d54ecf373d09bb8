from lossless_memory.interfaces.cli import main

main()
