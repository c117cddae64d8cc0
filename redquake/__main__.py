from redquake.cli import main

main()
