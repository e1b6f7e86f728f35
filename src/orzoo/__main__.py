import sys

from orzoo.cli import main

sys.exit(main())
