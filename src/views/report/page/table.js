// A table that sorts, makes its rows as they scroll into view, and is one tab stop.

const ROWS_AT_ONCE = 100;

const textCell = (className, title, ...children) => element('td', { className, title }, ...children);

function setTabCount(id, count, className = '') {
  Object.assign($(`[aria-controls=${id}] span`), {
    textContent: count === null ? '' : exact(count),
    className,
  });
}

/**
 * A column has a title, a class, cell(row), and key(row) if it sorts. `actions` has select(row), open(row)
 * for Enter and a double click, and isSelected(row).
 */
class Table {
  #rows = [];
  #body = element('tbody');
  #empty = emptyNote('');
  #note = element('p', { className: 'note' });
  #descending = true;
  #cursor = -1;
  #hasScrolled = false; // setting scrollTop makes the browser lay out the page, so it is done only if needed

  constructor(id, columns, sortedBy, actions) {
    Object.assign(this, { id, columns, actions, panel: $(`#${id}`) });
    this.sorted = columns.find(column => column.title === sortedBy);
    for (const column of columns) {
      const button = element('button', { tabIndex: -1, onclick: () => this.#sortBy(column) }, column.title);
      column.head = element('th', { className: column.className }, column.key ? button : faint(column.title));
    }
    const head = element('thead', {}, element('tr', {}, ...columns.map(column => column.head)));
    this.table = element('table', { role: 'grid' }, head, this.#body);
    this.panel.tabIndex = 0;
    this.panel.append(this.#note, this.table, this.#empty);
    this.panel.addEventListener('scroll', () => {
      this.#hasScrolled = true;
      if (this.panel.scrollTop + 2 * this.panel.clientHeight > this.panel.scrollHeight) this.#addRows();
    });
    this.#listenToKeys();
  }

  #listenToKeys() {
    const page = () => Math.floor(this.panel.clientHeight / 26),
      sortable = this.columns.filter(column => column.key);
    const sortBeside = step => () => {
      const column = sortable[sortable.indexOf(this.sorted) + step];
      if (column) this.#sortBy(column);
    };
    onKeys(this.panel, {
      arrowdown: () => this.#moveTo(this.#cursor + 1),
      arrowup: () => this.#moveTo(this.#cursor - 1),
      pagedown: () => this.#moveTo(this.#cursor + page()),
      pageup: () => this.#moveTo(this.#cursor - page()),
      home: () => this.#moveTo(0),
      end: () => this.#moveTo(this.#rows.length - 1),
      arrowleft: sortBeside(-1),
      arrowright: sortBeside(1),
      ' ': () => this.sorted && this.#sortBy(this.sorted),
      enter: () => this.#cursor >= 0 && this.actions.open(this.#rows[this.#cursor]),
    });
  }

  show(rows, ifEmpty, note = '') {
    this.#rows = rows;
    this.#empty.textContent = ifEmpty;
    this.#note.textContent = note;
    this.#empty.hidden = rows.length > 0;
    this.table.hidden = !rows.length;
    setTabCount(this.id, rows.length || null);
    this.#sort();
  }

  #sortBy(column) {
    this.#descending = column === this.sorted ? !this.#descending : column.className === 'number';
    this.sorted = column;
    this.#sort();
    announce(`Sorted by ${column.title}`);
  }

  #sort() {
    const { key, className } = this.sorted ?? {},
      sign = this.#descending ? -1 : 1;
    const compare =
      className === 'number' ? (a, b) => a - b : new Intl.Collator('en', { numeric: true }).compare;
    if (key) this.#rows.sort((a, b) => sign * compare(key(a), key(b)));
    for (const column of this.columns)
      column.head.ariaSort = column !== this.sorted ? null : this.#descending ? 'descending' : 'ascending';
    this.#body.replaceChildren();
    this.#cursor = -1;
    if (this.#hasScrolled) this.panel.scrollTop = 0;
    this.#hasScrolled = false;
    this.#addRows();
  }

  #addRows(count = ROWS_AT_ONCE) {
    const first = this.#body.children.length;
    this.#rows.slice(first, first + count).forEach((row, i) => {
      const properties = {
        id: `${this.id}-${first + i}`,
        className: row.className ?? '',
        onclick: () => this.#moveTo(first + i),
        ondblclick: () => this.actions.open(row),
      };
      this.#body.append(element('tr', properties, ...this.columns.map(column => column.cell(row))));
    });
    this.markSelected();
  }

  #moveTo(index) {
    if (!this.#rows.length) return;
    this.#cursor = clamp(index, 0, this.#rows.length - 1);
    this.#addRows(Math.max(0, this.#cursor + 1 - this.#body.children.length));
    const line = this.#body.children[this.#cursor];
    line.scrollIntoView({ block: 'nearest' });
    this.#hasScrolled = true;
    this.panel.setAttribute('aria-activedescendant', line.id);
    this.actions.select(this.#rows[this.#cursor]);
  }

  markSelected() {
    const isSelected = row => this.actions.isSelected?.(row) ?? false;
    if (this.#cursor < 0) this.#cursor = this.#rows.findIndex(isSelected);
    [...this.#body.children].forEach((line, i) => {
      line.classList.toggle('selected', isSelected(this.#rows[i]));
      line.classList.toggle('cursor', i === this.#cursor);
    });
  }
}

function openTab(id) {
  const own = $(`[aria-controls=${id}]`);
  for (const tab of own.parentNode.children) {
    tab.ariaSelected = tab === own;
    tab.tabIndex = tab === own ? 0 : -1;
    $(`#${tab.getAttribute('aria-controls')}`).hidden = tab !== own;
  }
  own.closest('section').dataset.tab = id;
}

const isTabOpen = id => !$(`#${id}`).hidden;
