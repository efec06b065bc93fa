import sys

from _hbltile_command import main

sys.exit(main())
