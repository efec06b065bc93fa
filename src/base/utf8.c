#include "base/utf8.h"

#include <string.h>

size_t utf8_start(const char *text, size_t length)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const size_t mark_length = sizeof byte_order_mark - 1;
    return length >= mark_length && memcmp(text, byte_order_mark, mark_length) == 0 ? mark_length : 0;
}
