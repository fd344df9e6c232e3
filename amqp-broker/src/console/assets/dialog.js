// Modal forms. A refusal is shown in the form, which keeps what was typed.

import { SLOW_MS } from './api.js';
import { h } from './dom.js';
import * as format from './format.js';
import { refresh } from './store.js';
import { button, toast } from './widgets.js';

export const field = (label, control, hint) => h('label.field', h('span', label), control, hint && h('small', hint));
export const input = (name, attributes) =>
  h('input', { name, autocomplete: 'off', spellcheck: 'false', ...attributes });
/** Not `type=number`, which rounds large numbers when it steps and ignores some of what is typed. */
export const wholeNumber = (name) => input(name, { inputmode: 'numeric' });
export const checkbox = (name, label, checked) => h('label.check', input(name, { type: 'checkbox', checked }), label);
export const row = (...fields) => h('.row', fields);

/** Each choice is `[value, label]`. */
export function select(name, choices, chosen) {
  return h(
    'select',
    { name },
    choices.map(([value, label]) => h('option', { value, selected: value === chosen }, label)),
  );
}

export const exchangeChoices = (exchanges) => exchanges.map(({ name }) => [name, format.exchangeName(name)]);

export function jsonField(label, name, example) {
  return field(label, h('textarea', { name, rows: 2, spellcheck: 'false', placeholder: JSON.stringify(example) }));
}

/** A failure with more to show than its message. */
export class FormError extends Error {
  constructor(message, ...details) {
    super(message);
    this.details = details;
  }
}

/** A form whose `submit` gets the values by name and whose failure appears above the buttons. */
export function form(fields, buttons, submit) {
  const onsubmit = async (event) => {
    event.preventDefault();
    const element = event.currentTarget;
    if (element.ariaBusy) return;
    const problem = element.querySelector('.problem');
    const progress = element.querySelector('.progress');
    const slowTimer = setTimeout(() => progress.append('Waiting for the broker…'), SLOW_MS);
    element.ariaBusy = 'true';
    problem.replaceChildren();
    try {
      await submit(Object.fromEntries(new FormData(element)));
    } catch (error) {
      problem.append(h('p', error.message), h('.details', error.details));
      element.querySelector('footer').scrollIntoView({ block: 'nearest' });
    } finally {
      clearTimeout(slowTimer);
      progress.replaceChildren();
      element.ariaBusy = null;
    }
  };
  const notices = [h('.problem', { role: 'alert' }), h('p.progress', { role: 'status' })];
  return h('form', { onsubmit }, fields, notices, h('footer', buttons));
}

/** `vhost` is left out if the action is on the whole broker. `submit` returns the words that confirm it. */
export function openDialog({ title, vhost, action, tone = 'primary', fields, submit }) {
  const finish = async (values) => {
    toast(await submit(values));
    dialog.close();
    refresh();
  };
  const buttons = [button('Cancel', () => dialog.close()), h('button', { type: 'submit', class: tone }, action)];
  const scope =
    vhost === undefined ? 'in every virtual host' : ['in virtual host ', h('strong', format.visible(vhost))];
  const header = h('header', h('h2', title), h('span.muted', scope));
  const dialog = h('dialog', { 'aria-label': title }, header, form(fields, buttons, finish));
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A dialog belongs to the page that opened it, and Back works even while one is open. */
export function closeDialogs() {
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
}
