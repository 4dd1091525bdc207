from django.urls import path

from observe.slas.views import products, slas

urlpatterns = [
    path("slas/", slas.index),
    path("slas/new/", slas.edit),
    path("slas/preview/", slas.preview_form),
    path("slas/names/", slas.names),
    path("slas/<int:id>/", slas.detail),
    path("slas/<int:id>/edit/", slas.edit),
    path("slas/<int:id>/pause/", slas.pause),
    path("slas/<int:id>/delete/", slas.delete),
    path("products/", products.index),
    path("products/new/", products.edit),
    path("products/preview/", products.preview_form),
    path("products/<int:id>/", products.detail),
    path("products/<int:id>/edit/", products.edit),
    path("products/<int:id>/delete/", products.delete),
]
