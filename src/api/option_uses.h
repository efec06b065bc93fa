/* The one list of the options, with the uses in which each has an effect. */
#ifndef API_OPTION_USES_H
#define API_OPTION_USES_H

/* The list's own copy of the name, or NULL if there is no such option. */
const char *option_named(const char *name);

#endif
