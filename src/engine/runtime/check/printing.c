/* VALGRIND_PRINTF, with the conversions for integers, characters and strings. */
#include "engine/runtime/check/stacks.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"

#include <stdarg.h>

enum { LONGEST_FIELD = 1024 };

struct conversion {
    bool is_left, is_long, has_prefix;
    char padding, letter;
    unsigned width;
};

static const char *parse_conversion(const char *format, struct conversion *conversion) {
    *conversion = (struct conversion){.padding = ' '};
    for (; *format && (*format < 'A' || *format == 'l' || *format == 'z' || *format == 'h') && *format != '%';
         format++) {
        conversion->is_left |= *format == '-';
        conversion->has_prefix |= *format == '#';
        conversion->is_long |= *format == 'l' || *format == 'z';
        if (*format == '0' && !conversion->width)
            conversion->padding = '0';
        else if (*format >= '0' && *format <= '9')
            conversion->width =
                (unsigned)lesser(10 * conversion->width + (unsigned)(*format - '0'), LONGEST_FIELD - 1);
    }
    conversion->letter = *format;
    return format + (*format != '\0');
}

static void convert(struct conversion conversion, uint64_t value, char field[LONGEST_FIELD]) {
    char letter = conversion.letter;
    bool is_signed = letter == 'd' || letter == 'i', is_hex = letter == 'x' || letter == 'X' || letter == 'p';
    if (letter == 's') {
        read_text(field, value, LONGEST_FIELD - 1);
    } else if (is_signed || is_hex || letter == 'u' || letter == 'o') {
        if (!conversion.is_long && letter != 'p')
            value = is_signed ? (uint64_t)(int32_t)value : (uint32_t)value;
        bool is_negative = is_signed && (int64_t)value < 0;
        field = append_text(field, is_negative                                          ? "-"
                                   : letter == 'p' || (is_hex && conversion.has_prefix) ? "0x"
                                                                                        : "");
        append_number(field, is_negative ? -value : value, is_hex ? 16 : letter == 'o' ? 8 : 10);
        for (; letter != 'x' && *field; field++)
            *field = (char)(*field >= 'a' ? *field - 'a' + 'A' : *field);
    } else {
        *field = letter == 'c' ? (char)value : letter;
    }
}

static char *append_field(char *end, struct conversion conversion, const char *field) {
    size_t length = strlen(field), padding = conversion.width - lesser(length, conversion.width);
    memset(end, conversion.is_left ? ' ' : conversion.padding, length + padding);
    for (size_t i = 0; i < length; i++)
        end[i + (conversion.is_left ? 0 : padding)] = field[i];
    return end + length + padding;
}

uint64_t print_for_program(struct thread *thread, uint64_t format, uint64_t list, bool with_stack) {
    char text[CHECK_TEXT_LIMIT] = {0}, pattern[CHECK_TEXT_LIMIT] = {0}, *end = text;
    va_list arguments;
    read_text(pattern, format, sizeof pattern - 1);
    if (!read_program(&arguments, list, sizeof arguments))
        return 0;
    for (const char *at = pattern; *at && end + LONGEST_FIELD < text + sizeof text;) {
        struct conversion conversion;
        char field[LONGEST_FIELD] = {0};
        if (*at != '%') {
            *end++ = *at++;
            continue;
        }
        at = parse_conversion(at + 1, &conversion);
        bool takes_word = conversion.letter != '%' && conversion.letter != 'f';
        convert(conversion, takes_word ? va_arg(arguments, uint64_t) : 0,
                field); /* NOLINT: the program started the list */
        end = append_field(end, conversion, field);
    }
    uint32_t stack = with_stack ? current_stack(thread, ROUTINE_NONE, 0) : 0;
    struct check_message *message = new_message(thread, CHECK_PRINT);
    append_text(message->text, text);
    stack_export(stack, &message->stack);
    send_message(thread);
    return strlen(text);
}
