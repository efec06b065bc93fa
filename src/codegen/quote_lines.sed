# Turns each line of a file into a C string and a comma. The text must stand alone, so our own headers come before it.
/^#include "/d
s/[\\"?]/\\&/g
s/.*/"&",/
