# Turns each line of a file into a C string and a comma.
s/[\\"?]/\\&/g
s/.*/"&",/
