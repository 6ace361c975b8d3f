// The three tabs: functions, hot lines and gaps.

const ROWS_AT_ONCE = 100;

const textCell = (className, title, ...children) => element('td', { className, title }, ...children);
const emptyNote = text => element('p', { className: 'empty' }, text);

function setTabCount(id, count, className = '') {
  Object.assign($(`[aria-controls=${id}] span`), { textContent: exact(count), className });
}

/**
 * A table that sorts, and makes its rows as they scroll into view. A row has a `function`. A column has a
 * title, a class, key(row) to sort by, and cell(row).
 */
class Table {
  #rows = [];
  #body = element('tbody');
  #empty = emptyNote('');
  #descending = true;

  constructor(report, timeline, id, columns) {
    Object.assign(this, { report, timeline, id, columns, panel: $(`#${id}`) });
    this.sorted = columns.find(column => column.title === 'Self');
    for (const column of columns)
      column.head = element(
        'th',
        { className: column.className },
        element('button', { onclick: () => this.#sortBy(column) }, column.title),
      );
    this.table = element(
      'table',
      {},
      element('thead', {}, element('tr', {}, ...columns.map(({ head }) => head))),
      this.#body,
    );
    this.panel.append(this.table, this.#empty);
    this.panel.addEventListener('scroll', () => {
      if (this.panel.scrollTop + 2 * this.panel.clientHeight > this.panel.scrollHeight) this.#addRows();
    });
    report.on('selection', () => this.#markSelected());
  }

  show(rows, ifEmpty) {
    this.#rows = rows;
    this.#empty.textContent = ifEmpty;
    this.#empty.hidden = rows.length > 0;
    this.table.hidden = !rows.length;
    setTabCount(this.id, rows.length);
    this.#sort();
  }

  #sortBy(column) {
    this.#descending = column === this.sorted ? !this.#descending : column.className === 'number';
    this.sorted = column;
    this.#sort();
  }

  #sort() {
    const { key, className } = this.sorted,
      sign = this.#descending ? -1 : 1;
    const compare =
      className === 'number' ? (a, b) => a - b : new Intl.Collator('en', { numeric: true }).compare;
    this.#rows.sort((a, b) => sign * compare(key(a), key(b)));
    for (const column of this.columns)
      column.head.ariaSort = column !== this.sorted ? null : this.#descending ? 'descending' : 'ascending';
    this.#body.replaceChildren();
    this.panel.scrollTop = 0;
    this.#addRows();
  }

  #addRows() {
    const first = this.#body.children.length;
    for (const row of this.#rows.slice(first, first + ROWS_AT_ONCE)) {
      const select = () => this.report.select(row.function);
      this.#body.append(
        element(
          'tr',
          {
            tabIndex: 0,
            onclick: select,
            onkeydown: event => {
              if (event.key === 'Enter') select();
            },
            ondblclick: () =>
              this.report.calls
                .longest(row.function.id)
                .slice(0, 1)
                .forEach(call => this.timeline.goToCall(call)),
          },
          ...this.columns.map(column => column.cell(row)),
        ),
      );
    }
    this.#markSelected();
  }

  #markSelected() {
    [...this.#body.children].forEach((line, i) =>
      line.classList.toggle('selected', this.#rows[i].function === this.report.selected),
    );
  }
}

function shareColumn(report, title, key) {
  const cell = row => meter('td', key(row), report.profile.total, report.profile.format(key(row), exact));
  return { title, className: 'number', key, cell };
}

function numberColumn(title, key, format) {
  return {
    title,
    className: 'number',
    key,
    cell: row => textCell('number', exact(key(row)), format(key(row))),
  };
}

const functionColumn = () => ({
  title: 'Function',
  className: 'name',
  key: row => row.function.name,
  cell: ({ function: { name, colour } }) => textCell('name', name, swatch(colour), name),
});

function showFunctions(report, timeline) {
  const table = new Table(report, timeline, 'functions', [
    functionColumn(),
    {
      title: 'Module',
      className: 'module',
      key: row => row.function.module,
      cell: row => textCell('module', row.function.path, row.function.module),
    },
    shareColumn(report, 'Self', row => row.self),
    shareColumn(report, 'Total', row => row.total),
    ...(report.sampled
      ? [numberColumn('Samples', row => row.self, rounded)]
      : [
          numberColumn('Calls', row => row.calls, rounded),
          numberColumn(
            'Longest',
            row => row.function.longest,
            length => report.calls.format(length),
          ),
        ]),
  ]);
  const update = () => {
    const { matches, profile } = report;
    table.show(
      [...profile.rows.values()].filter(row => matches?.[row.function.id] ?? true),
      matches ? 'No function matches.' : 'No code was decoded. See the gaps.',
    );
  };
  report.on('search weight', update);
  update();
}

function showLines(report, timeline) {
  const place = row => `${baseName(row.file)}:${row.line}`;
  const table = new Table(report, timeline, 'lines', [
    shareColumn(report, 'Self', row => row.self),
    {
      title: 'Line',
      className: 'place',
      key: place,
      cell: row => textCell('place', `${row.file}:${row.line}`, element('bdi', {}, place(row))),
    },
    {
      title: 'Source',
      className: 'source',
      key: row => row.text?.trim() ?? row.function.name,
      cell: ({ text, function: { name } }) =>
        textCell(
          'source',
          `${text?.trim() ?? ''}\nin ${name}`.trim(),
          text ? element('code', {}, text) : faint(`in ${name}`),
        ),
    },
  ]);
  const note = element('p', { className: 'note' });
  table.panel.append(note);
  const update = () => {
    const { matches, pattern, profile } = report,
      { unplaced } = profile.data;
    const isWanted = row =>
      !pattern || matches[row.function.id] || pattern.test(place(row)) || pattern.test(row.text ?? '');
    table.show(
      profile.lines.filter(isWanted),
      profile.lines.length
        ? 'No line matches.'
        : 'The code that ran has no line information. Build it with -g, or install its debug files.',
    );
    note.textContent =
      unplaced && profile.lines.length
        ? `${percent(unplaced, profile.total)} is in code with no line information.`
        : '';
  };
  report.on('search weight', update);
  update();
}

/** Returns the number of gaps and warnings. */
function showGaps(report, timeline) {
  const { gaps, warnings } = report.data,
    { markers } = report.calls.data;
  const entry = (title, text, button) =>
    element('div', { className: 'gap' }, button, element('b', {}, title), element('p', {}, text));
  const entries = warnings.map(text => entry('warning', text));
  for (const { cause, count, text } of gaps) {
    const own = markers.filter(marker => marker.kind === 'gap' && marker.text === cause);
    let visits = 0;
    const button =
      own.length &&
      element(
        'button',
        { onclick: () => timeline.goToMarker(own[visits++ % own.length]) },
        own.length > 1 ? `Next ${cause} gap` : 'Show',
      );
    entries.push(entry(`${exact(count)} × ${cause}`, `${count > 1 ? 'The first: ' : ''}${text}`, button));
  }
  const total = gaps.reduce((sum, { count }) => sum + count, warnings.length);
  if (!total)
    entries.push(
      emptyNote(
        report.sampled ? 'No stack ended early.' : 'There are no gaps: all of the trace was decoded.',
      ),
    );
  entries.forEach(each => $('#gaps').append(each));
  setTabCount('gaps', total, total ? 'alarm' : '');
  return total;
}

function openTab(id) {
  for (const tab of document.querySelectorAll('[role=tab]')) {
    const own = tab.getAttribute('aria-controls');
    tab.ariaSelected = own === id;
    tab.onclick = () => openTab(own);
    $(`#${own}`).hidden = own !== id;
  }
}
