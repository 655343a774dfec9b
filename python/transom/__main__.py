"""`python -m transom`"""

import sys

from transom._cli import main

if __name__ == "__main__":
    sys.exit(main())
