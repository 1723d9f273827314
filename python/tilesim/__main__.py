import sys

from tilesim._command import main

sys.exit(main())
