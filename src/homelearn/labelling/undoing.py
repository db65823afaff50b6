"""Taking a step back, but only those of its changes that nobody has changed since."""

from homelearn.labelling.book import Book, Plan
from homelearn.labelling.classes import class_named, fitted_in
from homelearn.labelling.steps import Step


def reversal(book: Book, step: Step) -> Plan:
    """That of an undo is a redo."""
    plan = Plan(dict(book.classes))
    _restore_classes(plan, step)
    _restore_marks(plan, step, book)
    _remove_new_classes(plan, step, book)
    return plan


def _restore_classes(plan: Plan, step: Step) -> None:
    for edit in step.classes:
        if edit.before is None:
            continue
        namesake = class_named(plan.classes, edit.before.name)
        if plan.classes.get(edit.before.id) == edit.after and namesake in (None, edit.after):
            plan.classes[edit.before.id] = fitted_in(plan.classes, edit.before)
        else:
            plan.left += 1


def _restore_marks(plan: Plan, step: Step, book: Book) -> None:
    for change in step.changes:
        # A renamed class's images follow it.
        if change.before == change.after:
            continue
        has_class = change.before.class_id is None or change.before.class_id in plan.classes
        for name in change.images:
            if has_class and book.mark(name).in_table == change.after.in_table and book.knows(name):
                plan.marks[name] = change.before
            else:
                plan.left += 1


def _remove_new_classes(plan: Plan, step: Step, book: Book) -> None:
    for edit in step.classes:
        if edit.before is None and edit.after:
            marks = [*(book.marks | plan.marks).values(), *book.lost.values()]
            is_used = any(mark.class_id == edit.after.id for mark in marks)
            if plan.classes.get(edit.after.id) == edit.after and not is_used:
                del plan.classes[edit.after.id]
            else:
                plan.left += 1
