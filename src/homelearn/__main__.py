import sys

from homelearn.cli.main import main

sys.exit(main())
