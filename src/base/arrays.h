/* What stb_ds's arrays lack. */
#pragma once

#include <stb_ds.h>
#include <string.h>

/* An empty array may be NULL, to which not even 0 can be added. */
#define array_end(array) ((array) ? (array) + arrlenu(array) : NULL)

/* Keeps the array's memory. */
#define empty_array(array) ((array) ? stbds_header(array)->length = 0 : 0)

/* Adds zeroed elements until there is one at the index. */
#define extend_to(array, index)       \
    while (arrlenu(array) <= (index)) \
    memset(arraddnptr(array, 1), 0, sizeof *(array))

/* Removes the first element that equals the value, if any, and keeps the others' order. */
#define remove_value(array, value)                      \
    for (size_t at_ = 0; at_ < arrlenu(array); at_++) { \
        if ((array)[at_] == (value)) {                  \
            arrdel(array, at_);                         \
            break;                                      \
        }                                               \
    }

/* For a queue that is read from `head` on: drops what has been read, once that is most of it. */
#define compact_queue(array, head)                \
    if ((head) && 2 * (head) >= arrlenu(array)) { \
        arrdeln(array, 0, head);                  \
        (head) = 0;                               \
    }
