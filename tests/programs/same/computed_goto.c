// An interpreter loop in a library dispatches through label addresses and through label differences.
// libraries: interpreter
#include "check.h"

long interpret(const char *code);

#ifdef LIBRARY
long interpret(const char *code) {
    static const void *const addresses[] = {&&stop, &&increment, &&twice};
    static const int differences[] = {0, &&increment - &&stop, &&twice - &&stop};
    long value = 0;
    goto *addresses[*code++ - '0'];
increment:
    value++;
    goto *(&&stop + differences[*code++ - '0']);
twice:
    value *= 2;
    goto *addresses[*code++ - '0'];
stop:
    return value;
}
#else
int main(void) {
    CHECK(interpret("122122120") == 42);
}
#endif
