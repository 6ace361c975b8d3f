/*
 * A calculator with a bug, for docs/guide.md. It reads digits and operators in postfix order from standard
 * input: "34+" gives 7. An operator that it does not know makes it call a null pointer.
 */
#include <ctype.h>
#include <stdio.h>

enum { DEPTH = 16 };

typedef long operation(long left, long right);

static long add(long left, long right)
{
    return left + right;
}

static long subtract(long left, long right)
{
    return left - right;
}

static long multiply(long left, long right)
{
    return left * right;
}

static operation *find_operation(int sign)
{
    switch (sign) {
    case '+': return add;
    case '-': return subtract;
    case '*': return multiply;
    default: return NULL;
    }
}

static long evaluate(FILE *input)
{
    long stack[DEPTH] = { 0 };
    int depth = 0;

    for (int character; (character = getc(input)) != EOF && character != '\n';) {
        if (isdigit(character) && depth < DEPTH) {
            stack[depth++] = character - '0';
        } else if (depth >= 2) {
            depth--;
            stack[depth - 1] = find_operation(character)(stack[depth - 1], stack[depth]);
        }
    }
    return stack[0];
}

int main(void)
{
    printf("%ld\n", evaluate(stdin));
    return 0;
}
