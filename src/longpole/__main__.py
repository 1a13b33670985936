import sys

from longpole.cli.main import main

sys.exit(main())
