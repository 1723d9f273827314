#!/bin/sh
# Prints a C array called $1 that holds the text of the file $2.
set -e
echo "const char $1[] = {"
od -An -v -tu1 "$2" | sed 's/[0-9][0-9]*/&,/g'
echo "0};"
