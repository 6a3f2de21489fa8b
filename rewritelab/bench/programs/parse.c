// Writes random arithmetic expressions, parses them into trees and evaluates those. Like an
// interpreter, it spends its time in small recursive functions.
#include "workload.h"

enum { EXPRESSIONS = 100, DEPTH = 8, MOST_NODES = 2 << DEPTH };

struct node {
  char operation;  // 0 for a number
  uint64_t number;
  const struct node* left;
  const struct node* right;
};

static char text[4 * MOST_NODES];
static char* cursor;
static struct node nodes[MOST_NODES];
static struct node* next_node;

static uint64_t apply(char operation, uint64_t left, uint64_t right) {
  if (operation == '*') return left * right;
  return operation == '+' ? left + right : left - right;
}

// Gives the value of what it wrote.
static uint64_t write_expression(uint64_t* state, int depth) {
  if (depth == 0 || draw(state, 16) == 0) {
    const uint32_t number = draw(state, 100);
    *cursor++ = (char)('0' + number / 10);
    *cursor++ = (char)('0' + number % 10);
    return number;
  }
  const char operation = "+-*"[draw(state, 3)];
  *cursor++ = '(';
  const uint64_t left = write_expression(state, depth - 1);
  *cursor++ = operation;
  const uint64_t right = write_expression(state, depth - 1);
  *cursor++ = ')';
  return apply(operation, left, right);
}

static const struct node* add_node(struct node node) {
  *next_node = node;
  return next_node++;
}

static const struct node* parse_sum(void);

static const struct node* parse_factor(void) {
  if (*cursor == '(') {
    cursor++;
    const struct node* inner = parse_sum();
    cursor++;
    return inner;
  }
  uint64_t number = 0;
  while (*cursor >= '0' && *cursor <= '9') number = 10 * number + (*cursor++ - '0');
  return add_node((struct node){.number = number});
}

static const struct node* parse_product(void) {
  const struct node* left = parse_factor();
  while (*cursor == '*') {
    cursor++;
    left = add_node((struct node){'*', 0, left, parse_factor()});
  }
  return left;
}

static const struct node* parse_sum(void) {
  const struct node* left = parse_product();
  while (*cursor == '+' || *cursor == '-') {
    const char operation = *cursor++;
    left = add_node((struct node){operation, 0, left, parse_product()});
  }
  return left;
}

static uint64_t evaluate(const struct node* node) {
  if (!node->operation) return node->number;
  return apply(node->operation, evaluate(node->left), evaluate(node->right));
}

uint64_t work(uint64_t seed) {
  uint64_t sum = 0;
  for (int n = 0; n < EXPRESSIONS; n++) {
    cursor = text;
    const uint64_t value = write_expression(&seed, DEPTH);
    *cursor = 0;
    cursor = text;
    next_node = nodes;
    if (evaluate(parse_sum()) != value) _exit(1);
    sum = mix(sum, value);
  }
  return sum;
}
